"""Three ways to head the same columns."""

import re
from collections.abc import Callable

FINNISH = {
    "age": "ikä",
    "average": "keskiarvo",
    "band": "luokka",
    "batch": "erä",
    "born": "syntynyt",
    "built": "rakennettu",
    "city": "kaupunki",
    "code": "koodi",
    "cost": "kustannus",
    "customer": "asiakas",
    "date": "päiväys",
    "day": "päivä",
    "distance": "etäisyys",
    "end": "loppu",
    "engine": "moottori",
    "estimate": "arvio",
    "grade": "laatu",
    "height": "korkeus",
    "humidity": "kosteus",
    "id": "tunnus",
    "labour": "työ",
    "latitude": "leveysaste",
    "longitude": "pituusaste",
    "month": "kuukausi",
    "note": "huomautus",
    "parts": "osat",
    "period": "jakso",
    "person": "henkilö",
    "pressure": "paine",
    "quarter": "neljännes",
    "rank": "sija",
    "rate": "taksa",
    "school": "koulu",
    "size": "koko",
    "start": "alku",
    "status": "tila",
    "store": "myymälä",
    "tax": "vero",
    "temperature": "lämpötila",
    "timestamp": "aikaleima",
    "visit": "käynti",
    "week": "viikko",
    "weight": "paino",
    "year": "vuosi",
}

NAMINGS: dict[str, Callable[[list[str]], list[str]]] = {
    "plain": list,
    "foreign": lambda names: [
        re.sub("[a-z]+", lambda word: FINNISH.get(word[0], word[0][::-1]), name) for name in names
    ],
    "none": lambda names: [f"V{place}" for place in range(1, len(names) + 1)],
}
