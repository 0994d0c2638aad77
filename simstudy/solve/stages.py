"""The stages of a run that solves: a search for each fit in each cell of the other factors, fed from the records."""

from collections.abc import Callable
from dataclasses import replace

from simstudy.aggregate.summary import Summariser, fit_rows
from simstudy.metrics.outcome import apply_policies
from simstudy.runs.due import Shard
from simstudy.runs.store.files import OnDamage, skip_damaged
from simstudy.runs.store.manifest import OPEN, StoredCell, records_folder
from simstudy.runs.store.records import SCALARS, read_records
from simstudy.runs.store.solutions import Finish, Solution, Solved
from simstudy.runs.workload import Workload
from simstudy.solve.search import Allocation, Effort, Search
from simstudy.solve.solution import Seen, seen_of, solution_of
from simstudy.spec.planner import Cell
from simstudy.spec.solve import Question
from simstudy.spec.study import Study


class _Case:
    """One cell of the other factors. Its fits share their data, but each search sees only what it asked for."""

    def __init__(self, question: Question, cell: Cell, effort: Effort) -> None:
        self._question, self._cell = question, cell
        self.searches = {fit.label: Search(question.range, effort, question.same_data) for fit in cell.fits}
        self.stored: dict[float, StoredCell] = {}
        """By value, the cells that have been matched with the folder."""
        self._planned: dict[float, Cell] = {}
        self._seen: dict[tuple[float, int], dict[str, Seen]] = {}
        self._solutions: dict[str, Solution | None] = {}
        """Of the searches that have ended. None is for a fit that no target applies to."""

    @property
    def is_open(self) -> bool:
        return len(self._solutions) < len(self.searches)

    @property
    def allocation(self) -> Allocation:
        wanted = sorted(pair for search in self.searches.values() for pair in search.allocation.items())
        return dict(wanted)  # Of a value's counts the largest comes last.

    def cells(self) -> list[Cell]:
        for value in self.allocation.keys() - self._planned.keys():
            self._planned[value] = self._question.cell_at(self._cell, value)
        return [self._planned[value] for value in self.allocation]

    def follow(self, read: Callable[[StoredCell], dict[str, Seen] | None]) -> None:
        """Take each search through all the stages whose records are complete."""
        for label, search in self.searches.items():
            while label not in self._solutions and self._read_all(search.allocation, read):
                seen = {at: self._seen[at, count][label] for at, count in sorted(search.allocation.items())}
                if not any(each.rows for each in seen.values()):
                    self._solutions[label] = None
                    break
                search.take({at: each.estimates for at, each in seen.items()})
                if search.answer.finish is not Finish.OPEN:
                    self._solutions[label] = solution_of(self._question, self._cell, label, search, seen)

    def solutions(self) -> list[Solution]:
        found = []
        for label, search in self.searches.items():
            if label not in self._solutions:
                found.append(solution_of(self._question, self._cell, label, search, {}))
            elif solution := self._solutions[label]:
                found.append(solution)
        return found

    def _read_all(self, allocation: Allocation, read: Callable[[StoredCell], dict[str, Seen] | None]) -> bool:
        if allocation.keys() - self.stored.keys():
            return False
        for value, count in allocation.items():
            if (value, count) not in self._seen:
                if (by_fit := read(replace(self.stored[value], replications=count))) is None:
                    return False
                self._seen[value, count] = by_fit
        return True


class SolveStages:
    """Nothing but the records is kept between runs. A search resumes by taking the same steps over them again."""

    def __init__(self, study: Study, question: Question) -> None:
        self._study, self._question = study, question
        self.purpose = f"the search for {question.unknown}"

    def begin(self, match: Callable[[Study], Workload]) -> Workload:
        question, most = self._question, self._question.max_replications
        effort = Effort(question.within, min(self._study.replications, most), most)
        self._match, self._cases = match, [_Case(question, cell, effort) for cell in question.cases]
        return self.advance(self._match_cells(), set(), on_damage=skip_damaged)

    def advance(self, workload: Workload, changed: set[str], on_damage: OnDamage) -> Workload:
        """Every open search is followed, since another shard may have added its records."""
        tables, targets = Summariser(workload.manifest).tables, self._question.targets
        folder, policies = workload.folder, workload.manifest.policies

        def read(cell: StoredCell) -> dict[str, Seen] | None:
            series, columns = [fit.series for fit in cell.fits], [*SCALARS, *tables]
            records = read_records(records_folder(folder, cell.data), series, cell.replications, columns, on_damage)
            if any(len(of_fit) < cell.replications for of_fit in records.values()):
                return None
            outcomes = apply_policies(cell.fits, records, policies)
            return {
                outcome.fit.label: seen_of(
                    [(target, row) for target in targets for row in fit_rows([target.metric], outcome, outcomes)],
                    outcome,
                )
                for outcome in outcomes
            }

        while True:
            for case in self._cases:
                case.follow(read)
            if all(case.allocation.keys() == case.stored.keys() for case in self._cases):
                return self._described(workload)
            workload = self._match_cells()

    def conditions_of(self, shard: Shard, workload: Workload) -> set[str]:
        """A search depends on all of its records, so each case belongs to one shard."""
        return {cell.data for case in self._cases[shard.number - 1 :: shard.of] for cell in case.stored.values()}

    def _match_cells(self) -> Workload:
        workload = self._match(replace(self._study, cells=tuple(cell for case in self._cases for cell in case.cells())))
        stored = iter(workload.manifest.cells)
        for case in self._cases:
            case.stored = {value: next(stored) for value in case.allocation}
        return workload

    def _described(self, workload: Workload) -> Workload:
        """Put the searches' replications and answers into the manifest."""
        cells = [
            replace(case.stored[value], replications=count, target=OPEN if case.is_open else "")
            for case in self._cases
            for value, count in case.allocation.items()
        ]
        question, solutions = self._question, [each for case in self._cases for each in case.solutions()]
        solved = Solved(
            question.unknown,
            question.range.low,
            question.range.high,
            question.range.is_whole,
            question.within,
            solutions,
        )
        most = max(cell.replications for cell in cells)
        return replace(workload, manifest=replace(workload.manifest, cells=cells, replications=most, solved=solved))
