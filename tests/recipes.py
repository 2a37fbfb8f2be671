"""Generated recipes, each with the tags that its words and cells imply, apart from some noise."""

import numpy as np

WORDS = {
    "baking": ["oven", "flour", "yeast"],
    "dairy": ["milk", "butter", "cheese"],
    "fish": ["cod", "salmon", "tuna"],
    "spicy": ["chilli", "pepper", "ginger"],
}
FILLER = [f"w{number}x" for number in range(60)]


def recipes(size, seed=0, noise=0.03):
    """Rows with `text`, `course`, `minutes` and `tags`. Only cells tell `sweet` and `quick`."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(size):
        tags = [tag for tag in WORDS if random.random() < 0.3]
        words = [*(random.choice(WORDS[tag]) for tag in tags), *random.choice(FILLER, 5)]
        course, minutes = str(random.choice(["starter", "main", "dessert"])), random.uniform(5, 90)
        tags += ["sweet"] * (course == "dessert") + ["quick"] * (minutes < 25)
        row = {"text": " ".join(random.permutation(words)), "course": course}
        tags = [tag for tag in tags if random.random() >= noise]
        rows.append(row | {"minutes": round(minutes, 1), "tags": tags})
    return rows


def split(rows):
    """X and y."""
    cells = [{name: cell for name, cell in row.items() if name != "tags"} for row in rows]
    return cells, [row["tags"] for row in rows]
