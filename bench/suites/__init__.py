"""What rngd-jit is measured on: benchmark cases, published timings, and answers to the vendor's examples."""
