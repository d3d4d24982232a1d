"""The functions that `import resolvent` offers."""
