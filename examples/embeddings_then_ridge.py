"""Both workloads in one graph: learn f16 embeddings from ratings, then fit a ridge head on them.

Items have hidden traits, from which both their ratings and their prices follow. The embeddings see only the
ratings. The head then predicts the prices of items that it was not fitted to.
"""

import numpy as np

from halfstep.graph import Engine, Graph, Optimizer, Uniform, repeat

USERS, ITEMS, TRAITS, DIM, PRICED = 300, 1000, 4, 8, 200
BATCH, STEPS = 512, 600


def build() -> Graph:
    graph = Graph()
    users = graph.variable("users", (USERS, DIM), "f16", Uniform(0.1, seed=1))
    items = graph.variable("items", (ITEMS, DIM), "f16", Uniform(0.1, seed=2))
    pairs = graph.input("pairs", (BATCH, 2), "i64")
    predicted = (graph.look_up(users, pairs[:, :1]) * graph.look_up(items, pairs[:, 1:])).sum(1)
    loss = graph.squared_loss(predicted, graph.input("ratings", BATCH))
    graph.program(
        "learn", repeat(STEPS, graph.minimize(loss, [users, items], Optimizer("rowwise_adagrad", 0.2)))
    )

    features, prices = items.astype("f64"), graph.input("prices", ITEMS, "f64")
    known, factors = features[:PRICED], graph.factors("normal equations", DIM)
    head = graph.solve(factors, known.T @ prices[:PRICED])
    error = graph.squared_loss(features[PRICED:] @ head, prices[PRICED:])
    gram = known.T @ known + graph.constant(0.1 * np.eye(DIM))
    graph.program("fit", graph.factor(factors, gram), graph.read("error", error))
    return graph


def main() -> tuple[float, float]:
    """The head's squared error, as a share of the prices' variance, before and after learning."""
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(size=(USERS, TRAITS)), rng.normal(size=(ITEMS, TRAITS))
    pairs = rng.integers([USERS, ITEMS], size=(STEPS, BATCH, 2))
    ratings = (tastes[pairs[..., 0]] * traits[pairs[..., 1]]).sum(-1).astype(np.float32)
    prices = traits @ rng.normal(size=TRAITS)

    with Engine(build().compile()) as engine:
        engine.lend("prices", prices / prices.std())
        before = engine.run("fit")["error"]
        engine.run("learn", {"pairs": pairs, "ratings": ratings})
        return float(before), float(engine.run("fit")["error"])


if __name__ == "__main__":
    print("unexplained variance of the prices: {:.3f} before learning, {:.5f} after".format(*main()))
