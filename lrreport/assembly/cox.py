from lrreport.assembly.survival.cox import Cox  # noqa: F401
