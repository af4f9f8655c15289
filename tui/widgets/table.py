"""A table that draws only the lines in view, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tui.widgets.text import plain

GUTTER = 2
ROOMY = 92  # from this width, columns stand two spaces apart


@dataclass(frozen=True)
class Column[T]:
    title: str
    width: int  # the least, if it grows
    cell: Callable[[T], str | Text]
    sort: Any = None  # what the kind of table sorts by
    right: bool = False
    grows: int = 0  # its share of the spare room
    needs: int = 0  # the narrowest table that shows it


class LazyTable[T](ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", id="table.open", key_display="enter"),
        Binding("down,j", "move(1)", "Next row", show=False, id="table.down"),
        Binding("up,k", "move(-1)", "Previous row", show=False, id="table.up"),
        Binding("pagedown,space", "turn(1)", "Next page", show=False, id="table.page_down"),
        Binding("pageup", "turn(-1)", "Previous page", show=False, id="table.page_up"),
        Binding("home,g", "jump(0)", "First row", show=False, id="table.first"),
        Binding("end,G", "jump(1)", "Last row", show=False, id="table.last"),
        Binding("s", "sort", "Sort", id="table.sort"),
        Binding("S", "reverse", "Reverse the order", show=False, id="table.reverse"),
    ]

    @dataclass
    class Opened(Message):
        item: Any

    class Highlighted(Message):
        """The cursor has moved, or what is under it has changed."""

    def __init__(self, columns: Sequence[Column[T]], empty: str = "") -> None:
        super().__init__()
        self.columns, self.empty = columns, empty
        self.total = self.cursor = 0
        self.sorted_by: Column[T] | None = None
        self.descending = True

    def item_at(self, index: int) -> T | None:
        raise NotImplementedError

    def reorder(self) -> None:
        raise NotImplementedError

    @property
    def current(self) -> T | None:
        return self.item_at(self.cursor)

    @property
    def rows_in_view(self) -> int:
        return max(self.size.height - 1, 1)

    def place(self, total: int, cursor: int) -> None:
        """New contents. The cursor keeps its line on the screen, unless the top is in view."""
        top = int(self.scroll_y)
        top += (cursor - self.cursor) * (top > 0)
        in_view = 0 <= self.cursor - self.scroll_y < self.rows_in_view
        self.total, self.virtual_size = total, Size(0, total + 1)
        self.cursor = max(min(cursor, total - 1), 0)
        self._show_from(self._top_with_cursor(top) if in_view else top)

    def move_to(self, cursor: int) -> None:
        self.cursor = max(min(cursor, self.total - 1), 0)
        self._show_from(self._top_with_cursor(int(self.scroll_y)))

    def _top_with_cursor(self, top: int) -> int:
        return max(min(top, self.cursor), self.cursor - self.rows_in_view + 1)

    def _show_from(self, top: int) -> None:
        self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self.refresh()
        self.post_message(self.Highlighted())

    def on_resize(self) -> None:
        self.move_to(self.cursor)

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self.rows_in_view)

    def action_jump(self, end: int) -> None:
        self.move_to(end * self.total)

    def action_open(self) -> None:
        if (item := self.current) is not None:
            self.post_message(self.Opened(item))

    def action_sort(self) -> None:
        sortable = [column for column, _ in self._fitted() if column.sort]
        at = sortable.index(self.sorted_by) if self.sorted_by in sortable else -1
        if sortable:
            self.sort_by(sortable[(at + 1) % len(sortable)])

    def action_reverse(self) -> None:
        if self.sorted_by:
            self.sort_by(self.sorted_by)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("sort", "reverse") or any(column.sort for column in self.columns)

    def sort_by(self, column: Column[T]) -> None:
        """Amounts start with the largest, and names with the first. Asking again reverses it."""
        self.descending = not self.descending if column is self.sorted_by else column.right
        self.sorted_by = column
        self.reorder()

    def on_click(self, event: events.Click) -> None:
        if not (at := event.get_content_offset(self)):
            return
        index = int(self.scroll_y) + at.y - 1
        if at.y == 0:
            edge = GUTTER
            for column, width in self._fitted():
                if edge <= at.x <= edge + width and column.sort:
                    self.sort_by(column)
                edge += width + self._gap
        elif index == self.cursor:
            self.action_open()
        elif index < self.total:
            self.move_to(index)

    def render_line(self, y: int) -> Strip:
        index, style = int(self.scroll_y) + y - 1, self.rich_style
        if y == 0:
            line, style = (
                self._line("", self._title),
                self.get_component_rich_style("table--header"),
            )
        elif index >= self.total:
            line = plain(f"  {self.empty}" * (y == 1 and not self.total), "dim")
        elif (item := self.item_at(index)) is None:
            line = plain("  …", "dim")
        elif index == self.cursor:
            line = Text(self._line("▶", lambda column: column.cell(item)).plain)
            style = self.get_component_rich_style("table--cursor")
        else:
            line = self._line("", lambda column: column.cell(item))
        strip = Strip(line.render(self.app.console)).adjust_cell_length(self.size.width)
        return strip.apply_style(style)

    def _title(self, column: Column[T]) -> str:
        return column.title + "↑↓"[self.descending] * (column is self.sorted_by)

    @property
    def _gap(self) -> int:
        return 2 if self.size.width >= ROOMY else 1

    def _fitted(self) -> list[tuple[Column[T], int]]:
        shown = [column for column in self.columns if column.needs <= self.size.width]
        spare = (
            self.scrollable_content_region.width
            - GUTTER
            - sum(it.width + self._gap for it in shown)
        )
        shares = sum(column.grows for column in shown) or 1
        return [(it, max(it.width + spare * it.grows // shares, 4)) for it in shown]

    def _line(self, mark: str, cell_of: Callable[[Column[T]], str | Text]) -> Text:
        line = Text(mark.ljust(GUTTER))
        for column, width in self._fitted():
            cell = cell_of(column)
            cell = plain(cell[: 4 * width]) if isinstance(cell, str) else cell
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if column.right else "left", width)
            line.append(cell).append(" " * self._gap)
        return line


class ListTable[T](LazyTable[T]):
    """For what is already in memory. A column's `sort` is a key function."""

    def __init__(
        self, columns: Sequence[Column[T]], key: Callable[[T], object], empty: str = ""
    ) -> None:
        super().__init__(columns, empty)
        self.items: list[T] = []
        self._key = key

    def item_at(self, index: int) -> T | None:
        return self.items[index] if index < len(self.items) else None

    def show(self, items: Sequence[T]) -> None:
        """The cursor stays on its item, wherever that now stands."""
        held = self.current
        self.items = self._in_order(items)
        keys = list(map(self._key, self.items))
        is_kept = held is not None and self._key(held) in keys
        self.place(len(keys), keys.index(self._key(held)) if held and is_kept else self.cursor)

    def reorder(self) -> None:
        self.items = self._in_order(self.items)
        self.move_to(0)

    def _in_order(self, items: Sequence[T]) -> list[T]:
        if self.sorted_by:
            return sorted(items, key=self.sorted_by.sort, reverse=self.descending)
        return list(items)
