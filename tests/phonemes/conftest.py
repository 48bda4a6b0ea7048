import pytest

from rnnpred.phonemes import encoder


@pytest.fixture(scope="session")
def whisper_folder():
    try:
        return encoder._download("openai/whisper-tiny").parent
    except ConnectionError:
        pytest.skip("openai/whisper-tiny cannot be downloaded")
