"""The API simulator and the benchmarks. Private to demur."""
