"""The trusted side. It makes inputs, keeps the clock and compares; it loads no kit code."""
