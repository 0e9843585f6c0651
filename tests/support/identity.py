"""What the tests of credentials ask of the product, whoever the vendor."""

import json

from support.product import Product, eventually

# Nothing listens here.
NOWHERE = "http://127.0.0.1:1"


def isolate(moorage: Product) -> None:
    """Takes away the credentials that come with the fakes, and keeps every default on loopback."""
    unset(moorage, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    unset(moorage, "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG")
    moorage.env |= {
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE,
        # A call that strays to a vendor's real host ends at this proxy.
        "https_proxy": NOWHERE,
        "no_proxy": "127.0.0.1,localhost",
    }


def unset(moorage: Product, *names: str) -> None:
    for name in names:
        moorage.env.pop(name, None)


def connect(moorage: Product, **connections: dict[str, str]) -> None:
    moorage.write("home/config.yaml", json.dumps({"connections": connections}))


def checked(moorage: Product, vendor: str, names: tuple[str, ...], exits: int) -> dict[str, str]:
    listed = json.loads(moorage("connections", "test", *names, "--json", exits=exits))
    entries = [entry for entry in listed if entry["vendor"] == vendor]
    assert len(entries) == 1, listed
    return entries[0]


def who(moorage: Product, vendor: str, *names: str) -> str:
    entry = checked(moorage, vendor, names, exits=0)
    assert not entry["error"]
    return entry["who"]


def complaint(moorage: Product, vendor: str, *names: str) -> str:
    entry = checked(moorage, vendor, names, exits=1)
    assert entry["error"] and not entry["who"]
    return entry["error"]


def one_task(moorage: Product, task: str) -> None:
    moorage.flow(f"tasks: {{a: {{{task}, poll_interval: 50ms}}}}")


def await_status(moorage: Product, words: str) -> None:
    eventually(lambda: words in moorage("status", "r"))


def leaks(moorage: Product, secrets: list[str], said: str = "") -> list[str]:
    """Those of the secrets that are in the home, or in anything that moorage prints."""
    assert secrets
    for command in ("status r", "status r --json", "history r", "jobs --all --json", "logs r a"):
        said += moorage(*command.split(), exits=None)
    files = [*moorage.home.rglob("*"), *moorage.folder.glob("moorage-*.out")]
    kept = said.encode() + b"".join(path.read_bytes() for path in files if path.is_file())
    return [secret for secret in secrets if secret.encode() in kept]
