# The readers, on real files and on what pandas, Polars, PyTables, SciPy and openpyxl write.
pip install --quiet openpyxl pandas polars pyarrow scipy tables
pytest --quiet tests/formats
