"""Time and peak memory of opening a CSV of ten million rows for the first time, as `fit` does.

python benchmarks/large_table.py
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

TASKS, EPISODES, STEPS = 1000, 400, 25
WRITE = f"""
import sys
import numpy as np, pyarrow as pa, pyarrow.csv
generator, rows, writer = np.random.default_rng(0), np.arange({EPISODES * STEPS}), None
for task in range({TASKS}):
    numbers = generator.uniform(0, 30, (6, len(rows))).round(3)
    table = pa.table(
        dict(task=[f"Building {{task}}"] * len(rows), episode=rows // {STEPS}, time=rows)
        | dict(zip(["observation 1", "observation 2", "observation 3", "observation 4", "action", "reward"], numbers))
    )
    writer = writer or pyarrow.csv.CSVWriter(sys.argv[1], table.schema)
    writer.write(table)
writer.close()
"""
OPEN = """
import resource, sys, time
from lit_metarl.data import OfflineDataModule
started, data = time.perf_counter(), OfflineDataModule(sys.argv[1], cache_dir=sys.argv[2])
data.setup("fit")
print(f"{time.perf_counter() - started:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
"""

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", WRITE, table := Path(folder, "logs.csv")], check=True)
        print(f"{TASKS * EPISODES * STEPS:,} rows, {table.stat().st_size / 1e6:.0f} MB:", flush=True)
        subprocess.run([sys.executable, "-c", OPEN, table, Path(folder, "cache")], check=True)
