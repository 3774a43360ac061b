"""Run the exports on the rows most likely to split them, and compare with the rules."""

from rulebox.audit.verify.databases import EMBEDDED, Targets
from rulebox.audit.verify.extraction import copy_table
from rulebox.audit.verify.results import Verification
from rulebox.audit.verify.statements import Deployed
from rulebox.audit.verify.summary import summary
from rulebox.audit.verify.verification import DataBatch, verify
