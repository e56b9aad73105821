"""Find Ruby and RSpec, and the Ruby programs in ``hooks``."""

from pathlib import Path

from shortlist.extract.programs import require_program

HOOKS_DIRECTORY = Path(__file__).with_name("hooks")
INSTALL_HINT = (
    "install Ruby and RSpec, for example with apt install ruby ruby-rspec, or gem install rspec"
)


def build_hook_command(script_name: str, *flags: str) -> list[str]:
    """Return the command that runs the hook ``script_name`` with the interpreter ``flags``."""
    ruby = require_program("ruby", INSTALL_HINT)
    require_program("rspec", INSTALL_HINT)
    return [ruby, *flags, "-W0", "-E", "UTF-8", str(HOOKS_DIRECTORY / script_name)]
