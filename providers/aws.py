"""AWS regions, credentials and SigV4, through boto3, which is imported only when it is needed."""

import asyncio
import re
from collections.abc import Mapping
from time import monotonic
from typing import Any

from yarl import URL

from demur.engine.errors import InputError
from demur.providers.redaction import Redactor

# boto3 starts to renew temporary credentials 15 minutes before they end.
CHECK_EVERY_S = 60
_REGION_IN_HOST = re.compile(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.")
_MEND = (
    "Set AWS_BEARER_TOKEN_BEDROCK to a Bedrock API key, or give AWS credentials: "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or `aws sso login`."
)


def region_of(environ: Mapping[str, str], host: str = "") -> str:
    """Raises InputError if neither the host, a variable nor the AWS profile names a region."""
    if in_host := _REGION_IN_HOST.search(host):
        return in_host[1]
    region = (environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION") or "").strip()
    if not region:
        from botocore.exceptions import BotoCoreError

        try:
            region = _session(environ).region_name or ""
        except BotoCoreError as error:
            why = Redactor().excerpt(str(error))
            raise InputError(f"Cannot read the AWS profile: {why}. Check AWS_PROFILE.") from None
    if not re.fullmatch(r"[a-z]+(?:-[a-z0-9]+)+", region):
        fault = "The AWS region is not valid" if region else "Bedrock needs a region"
        raise InputError(f"{fault}. Set AWS_REGION to one such as us-east-1.")
    return region


def _session(environ: Mapping[str, str]) -> Any:
    """boto3 reads only the process's variables, so those from `.env` are handed to it."""
    import boto3
    import botocore.session

    core = botocore.session.Session()
    for setting, variable in (
        ("profile", "AWS_PROFILE"),
        ("config_file", "AWS_CONFIG_FILE"),
        ("credentials_file", "AWS_SHARED_CREDENTIALS_FILE"),
    ):
        if value := environ.get(variable, "").strip():
            core.set_config_variable(setting, value)
    key, secret, token = (
        environ.get(f"AWS_{name}", "").strip() or None
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    )
    if key or secret:
        return boto3.Session(key, secret, token, botocore_session=core)
    return boto3.Session(botocore_session=core)


class Signer:
    """Signs Bedrock requests. Finding and renewing credentials blocks, so a thread does that.

    `generation` counts the renewals that a rejection has forced.
    """

    def __init__(self, region: str, environ: Mapping[str, str], redactor: Redactor) -> None:
        self.generation = 0
        self._region = region
        self._environ = environ
        self._redactor = redactor
        self._source: Any = None
        self._frozen: Any = None
        self._due = 0.0
        self._may_renew = True
        self._lock = asyncio.Lock()

    async def ready(self) -> None:
        """Raises InputError if there are no usable credentials."""
        if monotonic() < self._due:
            return
        async with self._lock:
            while monotonic() >= self._due:
                generation = self.generation
                source, frozen = await asyncio.to_thread(self._load, self._source)
                self._redactor.add([frozen.access_key, frozen.secret_key, frozen.token or ""])
                if generation == self.generation:
                    self._source, self._frozen = source, frozen
                    self._due = monotonic() + CHECK_EVERY_S

    def sign(self, url: URL, body: bytes) -> dict[str, str]:
        """The headers that sign a POST of exactly these bytes, now. Await `ready` first."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", str(url), {"Content-Type": "application/json"}, body)
        SigV4Auth(self._frozen, "bedrock", self._region).add_auth(request)
        return dict(request.headers.items())

    def accepted(self, generation: int) -> None:
        """Credentials that have worked may expire in their turn, and be renewed once more."""
        self._may_renew |= generation == self.generation

    def rejected(self, generation: int) -> bool:
        """Whether a call that was signed in that generation will get newer credentials."""
        if generation == self.generation and self._may_renew:
            self._may_renew, self._source, self._due = False, None, 0.0
            self.generation += 1
        return generation < self.generation

    def _load(self, source: Any) -> tuple[Any, Any]:
        try:
            source = source or _session(self._environ).get_credentials()
            frozen = source and source.get_frozen_credentials()
        # The chain runs other programs and reads their output, so anything can come out of it.
        except Exception as error:
            why = self._redactor.excerpt(str(error)).rstrip(".")
            raise InputError(f"Cannot get AWS credentials: {why}. {_MEND}") from None
        if not frozen:
            raise InputError(f"No AWS credentials were found. {_MEND}")
        if not frozen.access_key or not frozen.secret_key:
            raise InputError(f"Half of the AWS credentials is missing. {_MEND}")
        sent = f"{frozen.access_key}{frozen.token or ''}{frozen.secret_key}"
        if not (sent.isascii() and sent.isprintable()):
            raise InputError("The AWS credentials hold a stray character. Copy them again.")
        return source, frozen
