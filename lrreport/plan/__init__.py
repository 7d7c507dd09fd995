"""The analysis plan as frozen, typed values. A plan is data: nothing in it is evaluated as code."""
