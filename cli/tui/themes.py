"""A dark theme and a light one."""

from textual.theme import Theme

DARK = Theme(
    name="evalconf-dark",
    primary="#6ea8fe",
    secondary="#8a94a7",
    accent="#e5b567",
    success="#57c785",
    warning="#e5b567",
    error="#f2665e",
    foreground="#dde2ea",
    background="#14171c",
    surface="#1c2027",
    panel="#272d37",
    variables={"footer-key-foreground": "#6ea8fe", "text-muted": "#98a1b0"},
)
LIGHT = Theme(
    name="evalconf-light",
    primary="#2563c9",
    secondary="#5c6675",
    accent="#9a6700",
    success="#1f9d55",
    warning="#c98a00",
    error="#dc3d3d",
    foreground="#1f242c",
    background="#fbfbfc",
    surface="#f0f2f5",
    panel="#e1e5eb",
    dark=False,
    variables={"footer-key-foreground": "#1d4fa3", "text-muted": "#5c6675"},
)
