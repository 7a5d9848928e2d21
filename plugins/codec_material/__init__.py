"""Measured materials (BTFs and RTI captures) as streams that render under any light. See docs/materials.md."""
