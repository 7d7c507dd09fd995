from lrreport.assembly.mixed.correlated import Correlated  # noqa: F401
