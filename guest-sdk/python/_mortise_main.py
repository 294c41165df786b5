"""The component's exports. componentize-py finds these classes by name."""

from _mortise_wit import exports
from _mortise_wit.exports import merger
from _mortise_wit.imports.setup import declare_revisit
from _mortise_wit.imports.types import TimeDomain
from componentize_py_types import Err

from mortise import Clock, Context, Match, Plugin, Record, Row, Setup, Timer
from mortise._call import ABSENT, ASK, END, call
from mortise._failure import describe
from mortise._loading import load_plugin
from mortise._logging import route_to_host
from mortise.codec import decode_json
from mortise.plugin import require_plain_method

_PLUGIN_CLASS = load_plugin()
_CONTEXT = Context()
_CLOCK_OF_KIND = {"1": Clock.EVENT, "2": Clock.PROCESSING}


class _Instance:
    plugin: Plugin
    inputs: list[str]
    inputs_by_id: dict[str, str]


def _failed(error: BaseException) -> Err[str]:
    text = describe(error)
    if isinstance(error, ImportError | FileNotFoundError):
        text += ". A running plugin has no files: import and read at the top of the module"
    elif isinstance(error, LookupError) and str(error).startswith("unknown encoding"):
        text += ". Import the codec at the top of the module, as in `import encodings.cp1251`"
    return Err(text)


def _require_method_for(join_kind: str | None) -> None:
    if join_kind is None and _PLUGIN_CLASS.process_element is Plugin.process_element:
        raise Err("the job has no [join], so the plugin needs a process_element method")
    if join_kind is not None and _PLUGIN_CLASS.merge is Plugin.merge:
        raise Err(f"the job has a [join] of kind {join_kind}, so the plugin needs a merge method")


class Lifecycle(exports.Lifecycle):
    def open(self, config: str, inputs: list[str]) -> None:
        route_to_host()
        setup = Setup(decode_json(config.encode()), inputs)
        _require_method_for(setup.join_kind)
        if setup.join_kind is None and _PLUGIN_CLASS.revisit is not Plugin.revisit:
            declare_revisit()
        try:
            _Instance.inputs = inputs
            _Instance.inputs_by_id = {str(index): name for index, name in enumerate(inputs)}
            _Instance.plugin = _PLUGIN_CLASS(setup)
        except BaseException as error:
            raise _failed(error) from None


class PackedText(exports.PackedText):
    # One function, since every record passes here and a Python call is costly.
    def handle(self, request: str) -> str:
        call.fields = fields = request.split(END)
        call.is_packed = True
        kind = fields[0]
        try:
            if kind == "3":
                _Instance.plugin.merge(_match_in(fields), _CONTEXT)
                return call.pending
            count_at = 7 if kind == "0" else 5
            count = fields[count_at]
            if count == "1":
                call.values[fields[count_at + 1]] = fields[count_at + 2]
            elif count != "0":
                # The last two fields are the maps' count and what follows its end.
                ids, values = fields[count_at + 1 : -2 : 2], fields[count_at + 2 : -2 : 2]
                call.values.update(zip(ids, values, strict=True))
            if count != "-1":
                call.unlisted = None
            if kind == "0":
                raw = None if fields[6] == ABSENT else fields[6].encode()
                record = Record(_Instance.inputs_by_id[fields[3]], int(fields[4]), raw)
                _Instance.plugin.process_element(record, _CONTEXT)
            else:
                name = None if fields[4] == ABSENT else fields[4]
                timer = Timer(int(fields[3]), _CLOCK_OF_KIND[kind], name)
                _Instance.plugin.on_timer(timer, _CONTEXT)
            return call.pending
        except BaseException as error:
            raise _failed(error) from None
        finally:
            call.is_packed, call.pending, call.unlisted = False, "", ASK
            call.values = {}


def _match_in(fields: list[str]) -> Match:
    slots = zip(_Instance.inputs, fields[6:-1:2], fields[7::2], strict=True)
    rows = [None if row == ABSENT else Row(name, int(at), row.encode()) for name, at, row in slots]
    return Match(_Instance.inputs, rows)


class Processor(exports.Processor):
    def process_element(self, input: int, at: int, value: bytes | None) -> None:
        try:
            _Instance.plugin.process_element(Record(_Instance.inputs[input], at, value), _CONTEXT)
        except BaseException as error:
            raise _failed(error) from None

    def on_timer(self, domain: TimeDomain, at: int, name: str | None) -> None:
        clock = Clock.EVENT if domain is TimeDomain.EVENT_TIME else Clock.PROCESSING
        try:
            _Instance.plugin.on_timer(Timer(at, clock, name), _CONTEXT)
        except BaseException as error:
            raise _failed(error) from None


class Merger(exports.Merger):
    def merge(self, rows: list[merger.Row | None]) -> None:
        named = zip(_Instance.inputs, rows, strict=True)
        parts = [None if row is None else Row(name, row.at, row.value) for name, row in named]
        try:
            _Instance.plugin.merge(Match(_Instance.inputs, parts), _CONTEXT)
        except BaseException as error:
            raise _failed(error) from None


class Migrator(exports.Migrator):
    def migrate(self, stored: int) -> None:
        try:
            _Instance.plugin.migrate(stored, _CONTEXT)
        except BaseException as error:
            raise _failed(error) from None


class Revisitor(exports.Revisitor):
    def revisit(self) -> None:
        try:
            # Not in `export`: a rule that is never revisited may have a helper of this name.
            require_plain_method(_PLUGIN_CLASS, "revisit")
            _Instance.plugin.revisit(_CONTEXT)
        except BaseException as error:
            raise _failed(error) from None
