"""Made-up tickets, whose words, channel and amount each say something about the team."""

import numpy as np

WORDS = {
    "billing": ["invoice", "refund", "charged", "card"],
    "shipping": ["parcel", "late", "courier", "address"],
    "technical": ["crash", "login", "error", "update"],
}
TEAMS = list(WORDS)
KINDS = {"subject": "text", "channel": "category", "amount": "number"}


def tickets(count, seed=0, clarity=0.6):
    """Rows in which a word is one of the team's own with the chance `clarity`."""
    random = np.random.RandomState(seed)
    rows = []
    for team in random.choice(3, count, p=[0.5, 0.3, 0.2]):
        topics = np.where(random.rand(4) < clarity, team, random.randint(3, size=4))
        rows.append(
            {
                "subject": " ".join(WORDS[TEAMS[topic]][random.randint(4)] for topic in topics),
                "channel": ["mail", "chat", "phone"][(team + (random.rand() < 0.5)) % 3],
                "amount": round(random.normal(50 + 5 * team, 10), 3),
                "team": TEAMS[team],
            }
        )
    return rows
