"""Reading a model: explanations, figures, decisions and audits."""
