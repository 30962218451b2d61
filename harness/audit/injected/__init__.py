"""The code that runs in the user's interpreter, which may be Python 3.8 and need not have r2check or numpy.

    start.py      runs the script as Python would, and logs how it ended
    hooks.py      intercepts the fitting calls that the adapters declare, and attributes each to its caller
    outputs.py    records the text that the script prints or displays
    file_access.py  records the files that the script reads and writes
    result_hooks.py  intercepts the calls after a fit, such as predictions and tests, and logs their results
    serialize.py  extracts the fits of a call, and encodes them as built-in values

`start.py` loads the other modules and `harness/adapters` by path, so none of them imports anything from r2check.
"""
