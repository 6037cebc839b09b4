// The replay inside an opened row: `mountReplay(box, row)`.
