"""The keywords, attributes and library names that the analysis recognizes."""


def _make_name_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


PRIMITIVE_TYPES = _make_name_set(
    "void char short int long float double signed unsigned bool _Bool _Complex "
    "wchar_t char8_t char16_t char32_t size_t ssize_t ptrdiff_t intptr_t uintptr_t "
    "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
)
CLASS_KEYS = _make_name_set("struct class union enum")
SPECIFIERS = _make_name_set(
    "const volatile restrict __restrict static extern inline __inline __inline__ register _Atomic "
    "_Noreturn _Thread_local thread_local __thread __extension__ constexpr constinit"
)
# These can follow a parameter list.
FUNCTION_QUALIFIERS = _make_name_set(
    "const volatile noexcept override final throw requires & && ->"
)
KEYWORDS = (PRIMITIVE_TYPES | CLASS_KEYS | SPECIFIERS | FUNCTION_QUALIFIERS) | _make_name_set(
    "auto typedef using typename template namespace friend virtual explicit mutable operator "
    "consteval concept public private protected"
)
# The parentheses after one of these are not a parameter list.
ATTRIBUTE_KEYWORDS = _make_name_set(
    "__attribute__ __attribute __declspec alignas _Alignas decltype typeof __typeof __typeof__ "
    "asm __asm __asm__ noexcept throw requires explicit _Atomic _Pragma sizeof"
)
RESERVED_NAMES = KEYWORDS | ATTRIBUTE_KEYWORDS

# With one of these, a function or an object takes effect although no code references it.
LOAD_TIME_ATTRIBUTES = _make_name_set(
    "constructor destructor __constructor__ __destructor__ section __section__ used __used__ "
    "weak __weak__ alias ifunc init_priority asm __asm __asm__"
)
# With one of these, a function runs without being recorded.
NO_INSTRUMENTATION_ATTRIBUTES = _make_name_set(
    "no_instrument_function __no_instrument_function__ no_profile_instrument_function naked"
)
# The standard library calls these, so a definition of one affects the entire program.
REPLACEABLE_FUNCTIONS = _make_name_set(
    "malloc calloc realloc free operatornew operatordelete operatornew[] operatordelete[]"
)
GTEST_CASE_MACROS = _make_name_set("TEST TEST_F TEST_P TYPED_TEST TYPED_TEST_P GTEST_TEST")
# Constructing an object of one of these types has no side effect.
_STANDARD_VALUE_TYPES = _make_name_set(
    "std string string_view array vector map set pair unordered_map unordered_set atomic mutex"
)
# A type that is spelled with these alone involves no user-defined class.
SIMPLE_TYPE_NAMES = PRIMITIVE_TYPES | SPECIFIERS | _STANDARD_VALUE_TYPES


def is_macro_like(text: str) -> bool:
    """Return True if the token ``text`` is spelled as macros conventionally are."""
    return (text.isupper() and len(text) > 1 and text[0] not in "\"'") or text.startswith("__")
