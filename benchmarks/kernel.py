"""The cost of the tangent kernel, of its traces, and of a study against separate cold runs."""

import timeit
from typing import Any

import optax

from pinnlib import MLP, gallery, kernel_traces, study, tangent_kernel, train, untrained

from .measuring import in_new_process, peak_gigabytes


def poisson_study(seeds: list[int], workers: int) -> float:
    case = gallery.wang_poisson()

    def run(seed: int) -> Any:
        options: dict[str, Any] = {"steps": 10_000, "dtype": "float32", "progress": False}
        return train(case.problem, gallery.wang_network(), optax.sgd(1e-5), seed=seed, **options)

    work = lambda: study(run, {"error": case.error}, seeds=seeds, workers=workers)
    return timeit.timeit(work, number=1)


def main() -> None:
    small = untrained(gallery.wang_poisson(copies=50).problem, gallery.wang_network((512,)))
    seconds = sorted(timeit.repeat(lambda: tangent_kernel(small).spectrum(), number=1, repeat=7))
    print(f"kernel and spectrum, 1×512 on 200 points: {seconds[3]:.3f} s")

    large = untrained(gallery.burgers().problem, MLP((224,) * 3), points={"pde": 10_000})
    size = sum(array.size for array in large.parameters)
    first = timeit.timeit(lambda: kernel_traces(large), number=1)
    print(f"traces, {size:,} parameters on 10,000 points: {first:.1f} s, {peak_gigabytes():.2f} GB")

    cold = sum(in_new_process(poisson_study, [seed], 1) for seed in range(5))
    for workers in (1, 2):
        together = in_new_process(poisson_study, list(range(5)), workers)
        print(f"five seeds, {workers} at a time: {together:.2f} s; five cold runs: {cold:.2f} s")


if __name__ == "__main__":
    main()
