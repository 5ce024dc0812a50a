"""The providers that demur knows, as data."""

from msgspec import Struct

from demur.providers import openai_chat
from demur.providers.dialect import Dialect


class Profile(Struct, frozen=True):
    """Where a provider lives and how it is configured. Of several variables, the first set wins."""

    dialect: Dialect
    base_url: str
    base_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "
    header_variables: dict[str, str] = {}


PROFILES = {
    "openai": Profile(
        dialect=openai_chat.DIALECT,
        base_url="https://api.openai.com/v1",
        base_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        key_variables=("OPENAI_API_KEY",),
        header_variables={
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
    ),
}
