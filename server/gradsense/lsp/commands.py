"""The commands that the server offers, and their arguments."""

from lsprotocol import types

PROBE = "gradsense.probe"  # {uri, model?, arguments?, init?, input?, gradcheck?, ask?}
PROBE_MODELS = "gradsense.probeModels"  # {uri}, of a file or a folder
VERIFY = "gradsense.verifyFix"  # {uri, version, fix}
LOCATE = "gradsense.locate"  # a place of the view or the page; answers with where that is now
# These concern the last probe, and take no argument.
AGAIN = "gradsense.probeAgain"
ENTER_ARGUMENTS = "gradsense.enterArguments"
CHOOSE_INTERPRETER = "gradsense.chooseInterpreter"
SHOW_MAP = "gradsense.showMap"
OPEN_LOG = "gradsense.openLog"
STOP = "gradsense.stopProbe"
CLEAR = "gradsense.clearResults"

STALE = "The code has changed since this fix was offered. Ask for it again."


def probe(title: str, uri: str, model: str, **options: bool) -> types.Command:
    return types.Command(
        title, PROBE, arguments=[{"uri": uri, **({"model": model} if model else {}), **options}]
    )
