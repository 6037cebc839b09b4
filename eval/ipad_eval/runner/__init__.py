"""The one job runner: items go to workers, and the driver stores what comes back.

A job subclasses `job.Job` and is run by `dispatch.run_job`.
"""
