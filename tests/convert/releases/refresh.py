"""Save the models of recipes.py under old and new releases of their libraries. It needs uv.

    python tests/convert/releases/refresh.py          # every line of RELEASES
    python tests/convert/releases/refresh.py 3.13     # only those on this Python

Each release gets a folder here, which test_releases.py reads. docs/models.md lists them.
For a new scikit-learn, also raise _FIRST_UNTESTED_SKLEARN in rulebox/convert/refusals.py.
"""

import subprocess
import sys
from pathlib import Path

# A Python, and what to install together. The last line is whatever is newest.
RELEASES = [
    (
        "3.9",
        "xgboost==1.5.2 lightgbm==3.3.5 scikit-learn==1.0.2 pyod==1.0.9 pandas==1.3.5 numpy<1.23 "
        "setuptools<70",
    ),
    (
        "3.10",
        "xgboost==1.7.6 lightgbm==4.1.0 scikit-learn==1.3.2 pyod==1.1.3 pandas==2.0.3 numpy<2 "
        "imbalanced-learn==0.11.0",
    ),
    ("3.11", "xgboost-cpu==2.1.4 lightgbm==4.5.0 scikit-learn==1.5.2 pyod==2.0.2 pandas==2.2.3"),
    ("3.12", "xgboost-cpu==3.0.5 lightgbm==4.6.0 scikit-learn==1.7.2 pyod==2.0.5 pandas==2.3.3"),
    ("3.13", "xgboost-cpu==3.3.0 scikit-learn==1.8.0 imbalanced-learn==0.14.2 pandas"),
    ("3.13", "xgboost-cpu lightgbm scikit-learn pyod pandas"),
]

if __name__ == "__main__":
    for python, packages in RELEASES:
        if sys.argv[1:] in ([], [python]):
            wanted = [f"--with={package}" for package in packages.split()]
            script = Path(__file__).with_name("recipes.py")
            command = ["uv", "run", "--isolated", "--no-project", f"--python={python}", *wanted]
            subprocess.run([*command, "python", script], check=True)
