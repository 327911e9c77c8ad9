import sys

from benchmarks.gpu.proof import main

if __name__ == "__main__":
    sys.exit(main())
