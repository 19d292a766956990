"""Running a plan against a picture of the files, which yields its effects and its steps."""
