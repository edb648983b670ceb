from pytest_agenteval import Agent, Rejected


class Diary:
    def book(self, day: str) -> str: ...


def book(day: str, diary: Diary) -> str:
    """Book a table."""
    return diary.book(day)


def polite(output: str) -> None:
    if "!" in output:
        raise Rejected("Do not shout", code="shouts")


agent = Agent(system_prompt="You book tables.", tools=[book], validators=[polite], max_retries=1)
