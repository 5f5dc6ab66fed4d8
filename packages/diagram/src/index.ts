export { mermaidDiagram } from './mermaid-diagram.js';
export type { DiagramSource } from './sources.js';
