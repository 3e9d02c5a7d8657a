"""Why an entry's figures have moved, and what to run."""

from __future__ import annotations

from rngd_jit.testing.baseline import Provenance

_ACCEPT = "If that is meant, run pytest --rngd-update"
_SEPARATE = (
    "If you have not edited the kernel, run pytest --rngd-update. If you have, run that on your last commit "
    "before the edit, and then test the edit against the result"
)


def only_the_model_moved(old: Provenance | None, new: Provenance) -> bool:
    return old is not None and old != new and (old.model, old.kernel) == (new.model, new.kernel)


def explanation(old: Provenance | None, new: Provenance) -> str:
    if old is None:
        return (
            "The timing model has changed since this entry was written, by a release that did not record "
            f"its kernel.\n{_SEPARATE}"
        )
    if old.model != new.model:
        return (
            f"The entry is of the {old.model} model, and the test now gives the {new.model} model.\n{_ACCEPT}"
        )
    if not (old.kernel and new.kernel):
        return f"One of the two is not straight from kernel.estimate(), so the cause is not known.\n{_ACCEPT}"
    if old == new:
        return f"The kernel and the model are as they were, so the figures were edited.\n{_ACCEPT}"
    if old.revision == new.revision:
        return f"The kernel has changed; the timing model is the same (revision {new.revision}).\n{_ACCEPT}"
    moved = f"The timing model has changed (revision {old.revision} -> {new.revision})"
    if old.kernel == new.kernel:
        return (
            f"{moved}; the kernel is the same.\n"
            "Run pytest --rngd-update-model, which renews only the entries of unchanged kernels"
        )
    return (
        f"{moved}, and so have the kernel's instructions. One from rngd_kernels may just have chosen another "
        f"plan under the new model.\n{_SEPARATE}"
    )
