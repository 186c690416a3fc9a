"""The fuzzer: which workload to try next, and which to keep. crash/fuzzing.py runs them."""
