"""Reading and writing tables as text, Parquet and workbooks."""
