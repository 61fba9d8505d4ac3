"""Time to open a folder like the authors', and training's own memory, at one and ten times its size.

python benchmarks/loading.py
"""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from common import product_rate, write_authors_folder


def measure(data_dir, cache_dir):
    """In a fresh process: open the dataset twice and train on it, while watching the process's memory."""
    from pytorch_lightning import Trainer

    from lit_metarl.core.configs import read_config
    from lit_metarl.core.settings import Configurable, rebuild

    def watch():
        while True:
            memory = psutil.Process().memory_info()
            results["peak own MiB"] = max(results["peak own MiB"], (memory.rss - memory.shared) // 2**20)
            time.sleep(0.05)

    results, config = {"peak own MiB": 0}, read_config("focal/sparse-point-robot")
    threading.Thread(target=watch, daemon=True).start()
    config["data"]["init_args"] |= {"data_dir": data_dir, "cache_dir": cache_dir}
    for name in ("first load s", "next load s"):
        data, started = rebuild(config["data"], Configurable), time.perf_counter()
        data.setup()
        results[name] = round(time.perf_counter() - started, 2)
    trainer = Trainer(max_steps=600, accelerator="cpu", barebones=True)
    trainer.fit(rebuild(config["model"], Configurable), datamodule=data)
    print(json.dumps(results))


def main():
    with TemporaryDirectory() as folder:
        data = write_authors_folder(Path(folder, "data"))
        for files in (5_000, 50_000):
            for path in list(data.glob("*/trj_*")) if files > 5_000 else []:
                number = int(path.stem.removeprefix("trj_evalsample").partition("_")[0])
                for copy in range(1, 10):
                    # Links, since gigabytes of fresh copies would still be on their way to the disk.
                    path.with_name(f"trj_evalsample{number + 50 * copy}_step4800.npy").hardlink_to(path)
            arguments = [sys.executable, __file__, data, f"{folder}/cache"]
            done = subprocess.run(arguments, check=True, capture_output=True, text=True)
            print(f"{files} files: {done.stdout.strip()} at {product_rate():.0f} GFLOP/s", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
