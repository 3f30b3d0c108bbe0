"""What goes wrong with a model provider, in words that are safe to show to a tenant."""

from storystate.errors import Problem


class ModelProblem(Problem):
    """`code` is for OpenAI's clients, which tell errors apart by it."""

    def __init__(self, status: int, code: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.retry_after = status, code, retry_after
        self.outcome = "not_applied" if status >= 500 else None


def provider_failed(detail: str) -> ModelProblem:
    return ModelProblem(502, "provider_error", detail)
