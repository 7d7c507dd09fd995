import lrreport


def compare(small, large, data, family="gaussian", **keys):
    """With no simulation or cross-validation unless the test asks for it."""
    return lrreport.compare(
        small, large, data, family, **{"replicates": 0, "cross_validation": False, "jobs": 1} | keys
    )


def quick(small, large, data, family="gaussian", **keys):
    return compare(small, large, data, family, diagnostics=False, **keys)


def codes(comparison):
    return {finding.code for finding in comparison.findings}
