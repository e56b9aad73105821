"""The state of the sites that fill caches, and the names by which their values are read."""

from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType

from shortlist.languages.python.recording.code_summary import (
    VARIABLE_PREFIX,
    StoreSite,
    is_standard_module,
)
from shortlist.languages.python.recording.fill_graph import Cache, CacheFamily, FillGroup
from shortlist.languages.python.recording.functions import (
    Function,
    FunctionIndex,
    get_package_name,
)
from shortlist.languages.python.recording.lookups import EXISTING_NAME
from shortlist.languages.python.recording.operands import (
    get_class_namespace,
    get_mro,
)
from shortlist.languages.python.recording.store_targets import (
    StoreTarget,
)

# The limits are per site and batch. Beyond them, a hit reads every shared cache of its site, and
# a store to a site with a shared cache takes the whole rest of the batch as its computation.
MAX_HIT_COUNT = 8
MAX_SHARED_HIT_COUNT = 100
MAX_STORE_COUNT = 50
MAX_SHARED_STORE_COUNT = 2000
MAX_UNSHARED_STORE_COUNT = 4  # For a site that has only stored to new objects, in many tests.
# In this many tests, a site's stores to new objects are followed, in case those survive.
MAX_UNSHARED_PERIOD_COUNT = 16
MAX_IDLE_BATCH_COUNT = 16  # Without a shared cache, before a guard's hits are no longer observed.
MAX_OPEN_PERIOD_COUNT = 4  # A call that lasts longer is a service, and not a computation.

# Python calls these only for what is missing, so a hit runs no code.
FALLBACK_METHODS = ("__get__", "__getattr__", "__missing__")


class SiteHistory:
    """What a store site has filled."""

    __slots__ = (
        *("batch", "count", "family", "has_shared_fill", "last_cache", "last_period"),
        *("overflow_group", "unshared_period_count"),
    )

    def __init__(self) -> None:
        self.family = CacheFamily()
        self.overflow_group = FillGroup()  # The fills after the limit on stores.
        self.has_shared_fill = False
        self.last_cache: Cache | None = None
        self.batch = self.count = self.last_period = self.unshared_period_count = 0


class PendingStore:
    """A store whose value is computed by a call that has not ended."""

    __slots__ = ("families", "required_line", "site", "target", "tested_state")

    def __init__(
        self, site: StoreSite | None, target: StoreTarget | None, families: list[CacheFamily]
    ) -> None:
        self.site = site
        self.target = target  # If None, it counts as shared.
        self.families = families
        self.tested_state: object = None  # If its site is inferred: the state before the call.
        self.required_line: tuple[str, int] | None = None


class OpenCall:
    """A running call of ``function``, which began at the log position ``start``."""

    __slots__ = ("function", "miss_starts", "period", "start", "stores")

    def __init__(self, function: Function, start: int, period: int) -> None:
        self.function = function
        self.start = start
        self.period = period
        self.stores: list[PendingStore] = []
        self.miss_starts: dict[StoreSite | None, int] = {}  # Positions that are after ``start``.


def list_fallback_families(
    index: FunctionIndex, function: Function, frame: FrameType, target: StoreTarget | None
) -> list[CacheFamily] | None:
    """Return the families for a store by one of FALLBACK_METHODS, or None if no name tells."""
    code = function.code
    arguments = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
    name: object = target.attribute if target else ""
    owner = arguments[1] if len(arguments) > 1 else None
    if code.co_name == "__getattr__" and arguments:
        owner, name = arguments[0], arguments[-1]
    if code.co_name == "__missing__" or type(name) is not str or name == "__dict__":
        return None
    if not name:  # The value is kept elsewhere, so the next read calls the method again.
        return []
    packages = {"", get_package_name(frame.f_back or frame)}
    for cls in get_mro(type(owner))[:-1]:
        module_name = get_class_namespace(cls).get("__module__")
        packages.add(module_name.partition(".")[0] if type(module_name) is str else "")
    families = [index.get_family(package, name) for package in packages]
    return [*families, index.get_family("", EXISTING_NAME)]


def get_name_scope(function: Function, site: StoreSite) -> tuple[str, str] | None:
    """Return the scope and the name by which other functions can read what ``site`` stores."""
    if site.name.startswith(VARIABLE_PREFIX) or site.name == "__dict__":
        return None
    if is_standard_module(site.target[:2]):  # Such as ``os.environ``, which has many other uses.
        return None
    return "" if function.key else function.code.co_filename, site.name


def is_deferred_result(result: object) -> bool:
    """Return True if ``result`` stands for a computation that has yet to run."""
    cls = type(result)
    if cls is GeneratorType or cls is CoroutineType or cls is AsyncGeneratorType:
        return True
    return any("add_done_callback" in get_class_namespace(base) for base in get_mro(cls)[:-1])
