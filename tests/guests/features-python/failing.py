def fail() -> object:
    raise ValueError("the café is closed")
