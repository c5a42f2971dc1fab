"""The wording of `advice_`, for a rule that decides alike on all its training rows."""


def constant_advice(decision: str, steps: list[str]) -> str:
    """Say what every row gets, and what to try next."""
    return (
        f"Every training row gets {decision}. That may be the best rule. If you doubt it, "
        f"{'; '.join(steps)}."
    )
