"""From production traces to failure modes and cases, and back again: drift."""
