"""Compare what two sides report. This package knows no model class or library, and imports no solver."""
