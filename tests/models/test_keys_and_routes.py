import pytest
from pydantic import ValidationError

from crossfix.config.model import ModelConfig
from crossfix.core.errors import InputError, ServerError
from crossfix.models import open_model
from crossfix.models.servers import Credentials
from tests.models.mock import Mock, error, prompt

KEY = "dummy-123"


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example/v1", ""),
        ("https://api.openai.com/v1,https://other.example/v1", ""),
        ("http://127.0.0.1:8000/v1", ""),
    ],
)
def test_a_providers_key_is_for_that_provider_alone(monkeypatch, url, variable):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, name)
    assert Credentials.find(ModelConfig(base_url=url), main=True).key == variable


async def test_openai_base_url_says_where_the_openai_key_belongs(monkeypatch):
    async with Mock() as mock:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        async with mock.model() as model:
            await model.complete(prompt())
        assert not Credentials.find(ModelConfig(base_url="https://api.openai.com"), main=True).key
    assert mock.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("padding", [0, 295])
async def test_a_key_that_the_server_echoes_is_scrubbed(monkeypatch, padding):
    monkeypatch.setenv("CROSSFIX_API_KEY", f"{KEY}\r\n")
    mock = Mock(lambda body: error(401, f"{'x' * padding}{KEY} is wrong{'.' * 2 * padding}"))
    with pytest.raises(ServerError, match="check the key in CROSSFIX_API_KEY") as caught:
        await mock.ask()
    assert "dummy" not in str(caught.value)
    assert mock.headers[0]["Authorization"] == f"Bearer {KEY}"


async def test_a_missing_key_is_explained():
    with pytest.raises(ServerError, match="no key was sent: set CROSSFIX_API_KEY"):
        await Mock(lambda body: error(401, "Unauthorized")).ask()
    with pytest.raises(InputError, match="MY_API_KEY, which is not set"):
        await Mock().ask(api_key_env="MY_API_KEY")


async def test_a_header_comes_from_its_variable(monkeypatch):
    monkeypatch.setenv("GATE", "Basic dXNlcjpwdw==")
    mock = Mock()
    await mock.ask(header_env={"Authorization": "GATE"})
    assert mock.headers[0]["Authorization"] == "Basic dXNlcjpwdw=="


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "http://user:secret@host/v1"},
        {"base_url": "http://user:1,secret@host/v1"},
        {"base_url": "http://user:secret/x@host/v1"},
        {"base_url": "http://host/v1?key=secret"},
        {"base_url": "localhost:8000/v1"},
        {"base_url": "http://host:secret/v1"},
        {"api_key_env": "sk-secret"},
    ],
)
def test_settings_hold_no_secret_and_no_bad_url(settings):
    with pytest.raises(ValidationError) as caught:
        ModelConfig(**settings)
    assert "secret" not in caught.value.errors()[0]["msg"]


def test_settings_survive_being_saved():
    config = ModelConfig(
        base_url=["http://a/v1/", "http://b/v1/chat/completions"], routes=[{"phase": "fix"}]
    )
    assert config.base_url == "http://a/v1,http://b/v1"
    assert ModelConfig.model_validate_json(config.model_dump_json()) == config


async def test_a_phase_a_role_or_a_candidate_names_its_own_model():
    routes = [
        {"role": "formatter", "name": "small"},
        {"phase": "fix", "candidate": 2, "name": "second"},
        {"phase": "fix", "temperature": 1.3},
    ]
    mock = Mock()
    async with mock.running(routes=routes) as model:
        for caller in ({"role": "formatter"}, {"candidate": 2}, {}, {"phase": "close"}):
            await model.complete(prompt(**caller))
    sent = [(body["model"], body["temperature"]) for body in mock.bodies]
    assert sent == [("small", 0.7), ("second", 0.7), ("mock", 1.3), ("mock", 0.7)]


async def test_an_adapter_has_the_profile_and_window_of_its_base():
    mock = Mock(id="base", root="Qwen/Qwen3.5-27B", max_model_len=50_000)
    mock.pages["/v1/models"]["data"].append({"id": "tuned", "parent": "base", "root": "/lora"})
    async with mock.running(name="base", routes=[{"phase": "fix", "name": "tuned"}]) as model:
        traits = model.traits(prompt().caller)
    assert (traits.name, traits.context_tokens, traits.action_format) == ("tuned", 50_000, "native")


@pytest.mark.parametrize("settings", [{}, {"api_key_env": "CROSSFIX_API_KEY"}])
async def test_a_route_to_another_server_does_not_take_the_key_along(monkeypatch, settings):
    monkeypatch.setenv("CROSSFIX_API_KEY", KEY)
    async with Mock(id="other") as other:
        routes = [{"role": "memo", "base_url": other.url}]
        reply = await Mock().ask(prompt(role="memo"), routes=routes, **settings)
    assert reply.model == "other"
    assert "Authorization" not in other.headers[0]


async def test_a_name_alone_does_not_go_looking_for_a_server():
    with pytest.raises(InputError, match=r"--base-url URL.*local:Qwen/Qwen3.5-27B"):
        async with open_model(ModelConfig(name="Qwen/Qwen3.5-27B"), print):
            pass


def test_local_weights_are_found_again_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.gguf").touch()
    names = [ModelConfig(name=name).name for name in ("local:a.gguf", "local:a/b", "a.gguf")]
    assert names == [f"local:{tmp_path}/a.gguf", "local:a/b", "a.gguf"]
