"""Plan, count, tune: the one pipeline that files, frames and clusters share."""
