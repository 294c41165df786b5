def crash() -> None:
    raise ValueError("crashed on purpose")
