export interface GraphNode {
  kind: 'exchange' | 'queue' | 'listener';
  /** Tells it from the others of its kind and connection. */
  key: string;
  name: string;
  connection?: string;
  /** What is known of it besides its name. Apps that define it differently each add a line. */
  notes: Set<string>;
}

export interface GraphEdge {
  from: GraphNode;
  to: GraphNode;
  /** `failure` is a way that only a failed or unroutable message takes. */
  kind: 'route' | 'delivery' | 'failure';
  labels: Set<string>;
}

const identify = ({ connection, kind, key }: Omit<GraphNode, 'notes'>): string =>
  `${connection ?? ''}\0${kind}\0${key}`;

/** Not by locale, which differs between machines. */
const byKey = <T>(items: Map<string, T>): T[] => [...items.keys()].sort().map((key) => items.get(key) as T);

/** Nodes and edges, each once, in an order that does not depend on the order of adding. */
export class Graph {
  private readonly nodesById = new Map<string, GraphNode>();
  private readonly edgesById = new Map<string, GraphEdge>();

  get nodes(): GraphNode[] {
    return byKey(this.nodesById);
  }

  get edges(): GraphEdge[] {
    return byKey(this.edgesById);
  }

  node(identity: Omit<GraphNode, 'notes'>, note?: string): GraphNode {
    const id = identify(identity);
    const node = this.nodesById.get(id) ?? { ...identity, notes: new Set<string>() };
    this.nodesById.set(id, node);
    if (note) node.notes.add(note);
    return node;
  }

  edge(from: GraphNode, to: GraphNode, kind: GraphEdge['kind'], label?: string): void {
    const id = `${identify(from)}\0${identify(to)}\0${kind}`;
    const edge = this.edgesById.get(id) ?? { from, to, kind, labels: new Set<string>() };
    this.edgesById.set(id, edge);
    if (label) edge.labels.add(label);
  }
}
