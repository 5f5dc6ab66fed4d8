# One image for the three samples; docker-compose.yml gives each its command.
FROM node:24-slim
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
# The samples' dependencies are the package's development dependencies.
RUN npm ci --include=dev --ignore-scripts
COPY . .
RUN npm run build:apps
USER node
