"""What is done with runs: evaluation, credit audits, sweeps, reports and export."""
