"""Public data sets to try countfit on. `load(name)` gives one, and `credit(name)` its authors."""

from importlib.resources import files

import pandas as pd

from countfit.errors import CountfitError
from countfit.phrases import quote, suggest

_CREDITS = {
    "biochemists": "Articles by 915 doctoral students in biochemistry. Long (1990), from the R package pscl.",
    "car_claims": "Claims of car policyholders in the third quarter of 1973, by district, engine "
    "size in litres and age. Baxter, Coutts and Ross (1980), from the R package MASS.",
    "castle": "Justifiable homicides in the 50 US states, 2000 to 2010, and their castle-doctrine laws. FBI "
    "reports, in Cheng and Hoekstra (2013), from the R package causaldata; population is one figure a state.",
    "cattle": "New cases of pleuropneumonia in 15 herds, out of each herd's size. Lesnoff et al. (2004), "
    "from the R package lme4.",
    "doctors": "Coronary deaths and person-years of British doctors, by smoking and the middle of a ten-year "
    "age band. Doll and Hill (1966), in Breslow (1985), from the R package boot.",
    "epilepsy": "Seizures of 59 patients over four periods. Thall and Vail (1990), from the R package MASS.",
    "fishing": "Deep-sea fish in 147 trawls. Bailey et al. (2008), in Zuur, Hilbe and Ieno (2013), "
    "from the R package COUNT.",
    "grouse_ticks": "Ticks on 403 grouse chicks, in broods within locations. Elston, Moss, Boulinier, "
    "Arrowsmith and Lambin (2001), from the R package lme4; height is centred, in 100 m.",
    "hair_eye": "Hair and eye colour of 592 students. Snee (1974), split by sex by Friendly, "
    "from R's datasets.",
    "medpar": "Days in hospital of 1,495 patients. 1991 Medpar records, in Hilbe (2011), "
    "from the R package COUNT.",
    "quine": "Days absent of 146 pupils. S. Quine, in Aitkin (1978), from the R package MASS.",
    "salamanders": "Salamanders in 23 streams. Price, Muncy, Bonner, Drayer and Barton (2016), "
    "from the R package glmmTMB.",
    "seatbelts": "Drivers killed or seriously injured each month in Great Britain, 1969 to 1984, and the "
    "seat belt law of 1983. Harvey and Durbin (1986), from R's datasets.",
    "ships": "Wave damage to cargo ships, with months of service. McCullagh and Nelder (1983), from the R "
    "package MASS; the rows with some service.",
    "takeover_bids": "Takeover bids for 126 firms. Jaggia and Thosar (1993), from the R package Ecdat.",
    "warpbreaks": "Breaks in yarn during weaving. Tippett (1950), from R's datasets.",
}


def names() -> list[str]:
    """The names of the bundled data sets.

    Returns
    -------
    list of str

    Examples
    --------
    >>> "ships" in cf.datasets.names()
    True
    """
    return list(_CREDITS)


def credit(name: str) -> str:
    """What a bundled data set holds, and whose it is.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    str

    Examples
    --------
    >>> cf.datasets.credit("warpbreaks")
    "Breaks in yarn during weaving. Tippett (1950), from R's datasets."
    """
    if name not in _CREDITS:
        raise CountfitError(f"There is no data set {quote(name)}. {suggest(name, _CREDITS, 'data sets')}")
    return _CREDITS[name]


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    Parameters
    ----------
    name : str
        One of `names()`.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> list(cf.datasets.load("warpbreaks").columns)
    ['breaks', 'wool', 'tension']
    """
    credit(name)
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
