from tests.export.samples import box

RULES = box(("width", 5.1, 6.0))


def on_table(result):
    return [(check.rows, check.mismatches) for check in result.checks if " on " in check.subject]
