"""Reading single files of logs, without running code from them."""
